from sigmeta.reporting.figures.estimates import draw_comparison
from sigmeta.reporting.study_page import format_terminal_summary, render_study_page
from sigmeta.runtime.job import get_current_job, load_pickle
from sigmeta.runtime.paths import REPORT_NAME, SUMMARY_TEXT_PATH
from sigmeta.utils.files import write_text

job = get_current_job()
summary, config = load_pickle(job.input.summary), job.params.settings["config"]
inputs = job.extract_archives([job.input.figures, *job.input.analysis_figures])
analyses = {
    name: (load_pickle(path), inputs / "follow_up" / f"{name}.png")
    for name, path in zip(config.follow_up_analyses, job.input.analyses, strict=True)
}
draw_comparison(summary, job.result_directory / "figures")
figure_directories = [inputs / "figures", job.result_directory / "figures"]
page = render_study_page(summary, figure_directories, analyses, **job.params.settings)
write_text(page, job.result_directory / REPORT_NAME)
write_text(format_terminal_summary(summary, config), job.result_directory / SUMMARY_TEXT_PATH)
write_text(job.params.config_text, job.result_directory / "config.yaml")
