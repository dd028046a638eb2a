"""From a sweep file to validated, frozen data."""
