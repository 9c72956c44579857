"""From users' files to checked rows on local disk. Only the TFRecord reader and `load_data` bring in TensorFlow."""
