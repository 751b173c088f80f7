"""Output of the `terms` commands."""

NO_TERMS = "There are no private terms. List them under privacy.terms in the config."
REMOVED = "Removed “{}”. A running bot keeps it out until it is restarted."
NOT_FOUND = "“{}” is not a private term; `soundalike terms` lists them."
STILL_CONFIGURED = (
    "“{}” is under privacy.terms in the config, which would add it again; delete it there first."
)
