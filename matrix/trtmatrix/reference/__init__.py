"""Works out what a correct engine may compute: the model's own rounding noise, near ties and FP16 overflow."""
