//! Real agents, against a scripted model server.
