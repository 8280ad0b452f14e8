"""Can this image, on this machine, really compute on its GPUs?"""
