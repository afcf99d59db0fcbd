"""What `ContainerEnvironment` needs of a Docker daemon and of registries."""
