"""What a project's build makes: its compile commands, its headers and the PTX that it ships."""
