"""Road layers to routes, and routes to stations and segments."""
