"""One client for GitHub's API, and the resources that handbell uses."""
