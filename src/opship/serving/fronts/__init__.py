"""The front processes of one server. A small machine has only one.

The first front, the leader, holds the ports, the fork server and the manager of versions. It hands the connections that
it accepts to each front in turn. The others, its followers, are told what it serves. Each front feeds a share of every
version's workers, and passes a request to another when it has no such share, or when its own have fallen behind.
"""
