from facejury.server.models import PhotoIntake as TritonPythonModel  # noqa: F401
