"""What a run meant: its timeline, its conversations, a search of it, and how it differs from another."""
