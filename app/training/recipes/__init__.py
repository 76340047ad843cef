"""Each recipe trains one kind of model from labelled cases."""
