"""The prediction server: `python -m opship.images.serving`.

    front    server > connection > routes > pool > worker_handle     HTTP, the queue, health; never loads TensorFlow
    forker   forking                                                 imports TensorFlow once, forks workers
    workers  worker > loading, batching > decoding, encoding         one for each core; run users' kernels

`client` and `process` are for programs that start a server or talk to one.
"""
