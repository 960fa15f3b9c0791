# Reads the tables that make.py wrote into a folder, and writes each result there as numbers.
folder <- commandArgs(TRUE)[1]
input <- function(name) unname(as.matrix(read.table(file.path(folder, paste0(name, ".txt")))))
output <- function(name, x) writeLines(sprintf("%.15g", c(t(x))), file.path(folder, paste0(name, ".out")))

source(file.path(commandArgs(TRUE)[2], "calibration.R"), local = new.env())
output("combat", t(sva::ComBat(t(input("batches")), c(input("batch")))))
output("combat_mean_only", t(sva::ComBat(t(input("batches")), c(4, input("batch")[-1]))))

X <- input("X"); block <- c(input("block")); lambda <- c(input("lambda")); r <- 1 / sqrt(3)
Z <- cbind(X, X * (block == 0), X * (block == 1), X * (block == 2))
factor <- rep(c(1, r, r, r), each = ncol(X))
glmnet::glmnet.control(fdev = 0, devmax = 1)
objective <- function(name, Z, y, family, factor, ridge, loss) {
  fit <- glmnet::glmnet(Z, y, family, alpha = 1 / (1 + ridge), lambda = lambda * (1 + ridge) * mean(factor),
                        penalty.factor = factor, standardize = FALSE, thresh = 1e-13, maxit = 1e7)
  b <- as.matrix(fit$beta)
  output(name, loss(fit, predict(fit, Z)) + lambda * colSums(factor * (abs(b) + ridge * b^2 / 2)))
}
y <- c(input("class")); z <- c(input("number")); followed <- input("followed")
log_loss <- function(fit, eta) colMeans(log1p(exp(eta)) - y * eta)
objective("logistic_0", Z, y, "binomial", factor, 0, log_loss)
objective("logistic_1", Z, y, "binomial", factor, 1, log_loss)
objective("squared_0", Z, z, "gaussian", factor, 0, function(fit, eta) colMeans((z - eta)^2) / 2)
breslow <- function(e) -sum(followed[, 2] * (e - log(outer(followed[, 1], followed[, 1], "<=") %*% exp(e)))) / length(e)
# glmnet refuses times of zero, and only their order matters.
objective("cox_0", X, survival::Surv(followed[, 1] + 1, followed[, 2]), "cox", rep(1, ncol(X)), 0,
          function(fit, eta) apply(eta, 2, breslow))

kind <- c(input("kind")); share <- 1 / table(kind)[as.character(kind)]
for (ridge in 0:1) {
  fit <- glmnet::glmnet(Z, factor(kind), "multinomial", weights = c(share), alpha = 1 / (1 + ridge), penalty.factor = factor,
                        lambda = lambda * (1 + ridge) * mean(factor), standardize = FALSE, thresh = 1e-13, maxit = 1e7)
  penalty <- Reduce("+", lapply(fit$beta, function(b) colSums(factor * (abs(as.matrix(b)) + ridge * as.matrix(b)^2 / 2))))
  loss <- apply(predict(fit, Z, type = "response"), 3, function(p) -weighted.mean(log(p[cbind(seq_along(kind), kind + 1)]), share))
  output(paste0("multinomial_", ridge), loss + lambda * penalty)
}

hazard <- function(x, y) { fit <- survival::coxph(survival::Surv(y[, 1], y[, 2]) ~ x); c(coef(fit), vcov(fit)) }
output("coxph", apply(X[, 1:5], 2, hazard, followed))
output("beer", apply(input("beer_high"), 2, hazard, input("beer_followed")))
library(survival)
outcome <- Surv(followed[, 1], followed[, 2]); stratum <- c(input("block"))
fit <- coxph(outcome ~ X[, 1:3] + strata(stratum))
output("coxph_adjusted", cbind(coef(fit), sqrt(diag(vcov(fit)))))
risk <- X[, 1] / 2; fixed <- coxph(outcome ~ risk, init = 1, iter.max = 0)
output("baseline", summary(survfit(fixed, data.frame(risk = 0)), times = c(1, 4, 9))$cumhaz)
curve <- summary(survfit(outcome ~ 1, conf.type = "log-log"), times = c(1, 4, 9))
output("kaplan_meier_band", rbind(curve$lower, curve$upper))
patients <- setNames(data.frame(input("cox_patients")), c("time", "event", "cohort", "risk", "age", "grade"))
patients$score <- ave(patients$risk, patients$cohort, FUN = function(x) c(scale(x)))
cox <- function(name, formula, data) {
  fit <- coxph(formula, data, model = TRUE); table <- summary(fit)
  output(paste0("cox_model_", name), cbind(table$coefficients[, c(1, 3, 2), drop = FALSE], table$conf.int[, 3:4, drop = FALSE], table$coefficients[, 5]))
  output(paste0("cox_zph_", name), cox.zph(fit)$table)
}
cox("adjusted", Surv(time, event) ~ score + age + factor(grade) + strata(cohort), patients)
cox("unadjusted", Surv(time, event) ~ score + strata(cohort), patients)
cox("one_cohort", Surv(time, event) ~ score + age + factor(grade), subset(patients, cohort == 1))
output("follow_up", quantile(survfit(Surv(time, 1 - event) ~ cohort, patients), 0.5)$quantile)
effects <- input("effects"); plain <- metafor::rma(effects[, 1], effects[, 2], method = "DL")
drawn <- metafor::rma(effects[, 1], effects[, 2], tau2 = (4 * plain$tau2 + 4 * 0.4^2) / 8)
output("metafor", c(plain$beta, plain$vb, plain$I2 / 100, plain$tau2, drawn$beta, drawn$se))
output("phyper", phyper(c(0, 1, 4, 9) - 1, c(10, 30, 50, 12), 500 - c(10, 30, 50, 12), 20, lower.tail = FALSE))

for (name in c("classes", "golub", "khan")) {
  data <- list(x = t(input(name)), y = factor(input(paste0(name, "_y"))))
  fit <- pamr::pamr.train(data)
  output(paste0("pamr_", name), pamr::pamr.predict(fit, data$x[, seq(1, ncol(data$x), 4)], threshold = 1.5 + 2 * (name != "classes"), type = "posterior"))
  output(paste0("pamr_scales_", name), pamr::pamr.adaptthresh(fit))
}
