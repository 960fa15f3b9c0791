from sigmeta.reproduction.artifacts import render_paper_page
from sigmeta.runtime.job import get_current_job
from sigmeta.utils.files import write_text

job = get_current_job()
directory = job.extract_archives(job.input.archives)
page = render_paper_page(job.wildcards.paper, job.params.artifacts, directory)
write_text(page, job.result_directory / "index.html")
