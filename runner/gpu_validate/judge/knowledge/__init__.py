"""Tables of what the vendors have published. Nothing here looks at a target."""
