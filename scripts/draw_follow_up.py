from sigmeta.reporting.figures.follow_up import draw_follow_up_result
from sigmeta.runtime.job import get_current_job, load_pickle

job = get_current_job()
analysis_name = job.wildcards.analysis
draw_follow_up_result(
    analysis_name,
    load_pickle(job.input.part),
    job.result_directory / "follow_up" / f"{analysis_name}.png",
)
