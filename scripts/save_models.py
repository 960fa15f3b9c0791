from dataclasses import replace

from sigmeta.evaluation.tables import collect_models
from sigmeta.model.serialisation import save_model
from sigmeta.reporting.provenance import attach_provenance
from sigmeta.runtime.job import get_current_job, load_pickle

job = get_current_job()
models = collect_models(load_pickle(job.input.results))
for path in job.input.summary:
    models = attach_provenance(models, load_pickle(path), job.params.is_synthetic)
for name, model in models.items():
    path = job.result_directory / "models" / f"{name}.npz"
    save_model(replace(model, collapse=job.params.collapse), path)
