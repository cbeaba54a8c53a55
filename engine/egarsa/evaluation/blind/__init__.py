"""An expert's blind review of several models' audits."""
