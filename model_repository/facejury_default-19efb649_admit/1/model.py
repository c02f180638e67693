from facejury.server.models import FaceIntake as TritonPythonModel  # noqa: F401
