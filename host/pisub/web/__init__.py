"""One small page for a phone or a desktop, and the JSON behind it. `pisub.web.server.serve` runs both."""
