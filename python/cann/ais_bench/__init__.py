"""The session and the command line of Huawei's ais_bench, over `aclruntime`."""
