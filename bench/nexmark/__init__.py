"""The Nexmark benchmark (github.com/nexmark/nexmark): an auction site's events, and 23 queries."""
