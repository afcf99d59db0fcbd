"""Container targets in a project's catalogue, and the ways in which they go wrong."""

#: The image's own `sitecustomize`. On request it goes wrong in each build that follows the trivial engine's.
#: A hang lasts until the file `hanging` is removed from the worker's folder.
MISBEHAVING = """
import os, time

def write(descriptor, data, write=os.write, builds=[]):
    if data.startswith(b"--- build ---"):
        builds.append(data)
        if builds[1:] and os.environ["MISBEHAVE"] == "eat":
            hoard = b"x" * 2**31
        elif builds[1:]:
            open("hanging", "w").close()
            while os.path.exists("hanging"):
                time.sleep(0.05)
    return write(descriptor, data)

if "MISBEHAVE" in os.environ:
    os.write = write
"""


def add_target(project, name, image, extra=""):
    project.write(f"containers/{name}.toml", f'[targets."{name}"]\nimage = "{image}"\npip = ["numpy"]\n{extra}')


def advice(cell):
    return cell["attempts"][cell["chosen"]]["advice"]
