"""What Papilla is not."""

NOTICE = "Papilla supports a clinician's decision. It is not a cleared medical device."
