"""Our hosts, with other people's libraries, which ./dev test vendors fetches."""
