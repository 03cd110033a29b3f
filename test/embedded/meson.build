# These programs are built for other processors, by the Python tests.
