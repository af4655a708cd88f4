"""Gitea, and Forgejo, which began as a copy of it. Many of GitHub's calls succeed here and mean something else."""
