"""Action localization: from a heatmap to seeds, proposals and segments."""
