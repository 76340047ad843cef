"""From an uploaded file and its form to an exam that is known to be readable."""

from collections.abc import Mapping
from pathlib import Path

from fastapi.concurrency import run_in_threadpool

from app.api.http.dependencies import Pools
from app.domain.access import Caller
from app.domain.inputs.devices import Instance
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_inputs
from app.domain.inputs.scans import UploadInputs
from app.services.intake import describing, screening
from app.services.intake.uploads import Arrival
from app.services.runtime.context import Context


async def read(
    context: Context, pools: Pools, caller: Caller, sent: Mapping[str, object], path: Path
) -> Arrival:
    return await complete(context, pools, caller, sent, path, await header(pools, path))


async def header(pools: Pools, path: Path) -> Instance | None:
    is_dicom = screening.is_dicom(path)
    return await pools.readers.run(screening.read_instance, path) if is_dicom else None


async def complete(
    context: Context,
    pools: Pools,
    caller: Caller,
    sent: Mapping[str, object],
    path: Path,
    instance: Instance | None,
) -> Arrival:
    values = await run_in_threadpool(describing.describe, context, caller, sent, instance)
    if instance and "points" in values:
        return Arrival(parse_inputs(MeasurementFields, values), path, instance.sha256, instance)
    fields = parse_inputs(UploadInputs, values)
    sha256 = await pools.readers.run(screening.require_readable, path, fields)
    if instance:
        return Arrival(fields, path, instance.sha256, instance)
    return Arrival(fields, path, sha256)
