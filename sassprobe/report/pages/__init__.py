"""The HTML pages. Each command's file here makes the data that its script in `assets/` draws."""
