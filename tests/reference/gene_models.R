# Fits each gene of the tables that gene_models.py wrote to the working directory.
library(limma)
library(survival)
values <- as.matrix(read.csv("values.csv"))
sheet <- read.csv("sheet.csv")
write_result <- function(name, table) write.csv(signif(table, 10), paste0(name, ".out"), row.names = FALSE)

write_limma <- function(name, formula, rows = seq_len(nrow(sheet))) {
  design <- model.matrix(formula, sheet[rows, ])
  fit <- eBayes(lmFit(t(values[rows, ]), design))
  top <- topTable(fit, coef = ncol(design), number = Inf, sort.by = "none")
  write_result(name, data.frame(slope = top$logFC, p = top$P.Value, fdr = top$adj.P.Val))
}
write_limma("unpaired", ~label)
write_limma("paired", ~ factor(patient) + label)
write_limma("three_against_three", ~label, 1:6)
write_limma("three_pairs", ~ factor(patient) + label, 1:6)
write_limma("adjusted", ~ age + site + label)
write_limma("paired_adjusted", ~ factor(patient) + age + site + label)
write_limma("continuous", ~ age + value)

write_cox <- function(name, formula) {
  write_result(name, t(apply(values, 2, function(x) {
    rows <- cbind(sheet, gene = x)[!is.na(x), ]
    rows$gene <- rows$gene / sqrt(mean((rows$gene - mean(rows$gene))^2))
    fit <- coxph(update(formula, ~ . + gene), rows)
    likelihood_ratio <- 2 * (tail(fit$loglik, 1) - tail(coxph(formula, rows)$loglik, 1))
    c(effect = coef(fit)[["gene"]], wald_p = coef(summary(fit))["gene", "Pr(>|z|)"],
      likelihood_p = pchisq(likelihood_ratio, 1, lower.tail = FALSE))
  })))
}
write_cox("cox", Surv(time, event) ~ 1)
write_cox("cox_adjusted", Surv(time, event) ~ age + site)
