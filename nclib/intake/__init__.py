"""From files as users have them to the prepared tables. No later stage knows a source's format."""
