# Calibration, net benefit and diagnostic accuracy. make.R sources it, with `input` and `output`.
library(survival)
wald <- function(fit, k) coef(fit)[k] + c(0, -1, 1) * qnorm(0.975) * sqrt(vcov(fit)[k, k])
score <- round(input("X")[, 1], 1); case <- c(input("class")); thresholds <- c(0.1, 0.3, 0.5, 0.7)

log_odds <- score + qlogis(mean(case)); exact <- glm.control(epsilon = 1e-14)
output("logistic_calibration", c(wald(glm(case ~ offset(log_odds), binomial, control = exact), 1),
                                 wald(glm(case ~ log_odds, binomial, control = exact), 2)))
curve <- pROC::roc(case, score, direction = "<", quiet = TRUE); rates <- c(0.7, 0.8, 0.9, 0.95)
output("roc_coordinates", rbind(pROC::coords(curve, rates, "specificity", "sensitivity")[[1]],
                                pROC::coords(curve, rates, "sensitivity", "specificity")[[1]]))
called <- score > 0
output("wilson", prop.test(sum(called & case), sum(case), correct = FALSE)$conf.int)
calls <- caret::confusionMatrix(factor(called), factor(case == 1), positive = "TRUE", prevalence = 0.05)
output("predictive_values", calls$byClass[c("Pos Pred Value", "Neg Pred Value")])

value <- c(input("number")); bias <- t.test(value - score); line <- lm(value ~ score)
output("linear_calibration", c(bias$estimate, bias$conf.int, bias$p.value, coef(line)[2], confint(line)[2, ]))

time <- input("followed")[, 1]; event <- input("followed")[, 2]; horizon <- 4.5
risk <- 1 - exp(-0.4 * exp(score))
observe <- function(rows) 1 - summary(survfit(Surv(time, event) ~ 1, subset = rows), times = horizon, extend = TRUE)$surv
observed <- observe(time >= 0)
shift <- uniroot(function(a) mean(1 - (1 - risk)^exp(a)) - observed, c(-5, 5), tol = 1e-12)$root
weights <- rttright(Surv(pmin(time, horizon), event | time > horizon) ~ 1)
output("survival_calibration", c(observed, shift, wald(coxph(Surv(time, event) ~ score), 1),
                                 weighted.mean(((time <= horizon) - risk)^2, weights)))
output("survival_net_benefit", sapply(thresholds, function(p) {
  treated <- risk >= p
  mean(treated) * (observe(treated) - (1 - observe(treated)) * p / (1 - p))
}))
extreme <- abs(score) > 0.5
output("risk_group_hazard_ratio", exp(wald(coxph(Surv(time, event) ~ I(score > 0), subset = extreme), 1)))
