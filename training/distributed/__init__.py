"""Training on several workers, with the weights and the resource state that one worker would reach.

    cluster     which processes a machine starts, and their TF_CONFIG
    peers       MultiWorkerMirroredStrategy's collectives, and messages from the chief
    writes      every worker makes every change to a resource
    step        one step on a share of the batch
    chief       reads the data, hands out shares, and alone writes; `follower` is every other worker

Each worker is a process with one device and a whole copy of the model.
"""
