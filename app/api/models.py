"""/v1/models"""

from fastapi import APIRouter

from app.api.dependencies import Reader
from app.domain.exam import Page
from app.services import bundles
from app.services.bundles import ModelSummary

router = APIRouter(tags=["models"])


@router.get("/v1/models")
def list_models(_: Reader) -> Page[ModelSummary]:
    """The models that score exams, with what each was trained on, its terms and its limits."""
    return Page(items=bundles.summaries())
