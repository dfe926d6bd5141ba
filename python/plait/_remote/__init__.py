"""Runtimes on Ray's workers.

The client checks and packs arguments as it does locally. Only the calls into the extension module travel:

    engine, pool   stand in for the module and its objects
    link           carries their calls to one actor, and tells when that is lost
    wire           is what travels
    worker         is the actor, which holds the real objects
"""
