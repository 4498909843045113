"""What hoptrace shows in a browser. This package is internal."""
