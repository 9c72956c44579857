"""Training on several workers, with the weights and the resource state that one worker would reach.

    cluster      which processes a machine starts, and their TF_CONFIG; `loopback.cc` keeps local ones off the network
    ports        a job's machines must reach each other on a port for each GPU
    peers        MultiWorkerMirroredStrategy's collectives, and messages from the chief
    whole_batch  sums, sizes and random numbers are those of the whole batch
    writes       every worker makes every change to a resource
    step         one step on a share of the batch
    rehearsal    a trial step, which must match one worker's, from the chief's `common_state`
    handover     the chief prepares the rows once, and each worker fetches its own shards of them
    workers      each reads and steps on its share; the chief says when, and alone validates and writes
    scripts      the resources of a user's script must end up the same on every worker

Each worker is a process with one device and a whole copy of the model.
"""
