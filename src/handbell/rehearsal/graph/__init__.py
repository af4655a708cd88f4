"""The GraphQL API of the local GitHub."""
