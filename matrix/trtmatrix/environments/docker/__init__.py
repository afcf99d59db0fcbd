"""What `ContainerEnvironment` needs of a Docker engine and of registries."""
