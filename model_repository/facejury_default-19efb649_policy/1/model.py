from facejury.server.models import Policy as TritonPythonModel  # noqa: F401
