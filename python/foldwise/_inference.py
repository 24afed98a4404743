"""The statistics of a fitted linear model."""

from dataclasses import dataclass

from foldwise._validation import Floats


@dataclass(frozen=True)
class Estimates:
    """Fitted values and their uncertainty, each shaped like `coef_` or `intercept_`. NaN stands for no answer.

    Attributes
    ----------
    value
        The coefficients or intercepts themselves.
    standard_error
        Under an L2 penalty this is the posterior deviation, which allows for the penalty's bias. There is none for a
        column that others can stand in for, nor after an L1 penalty or `positive` has chosen the columns.
    low, high
        The ends of the confidence interval.
    p_value
        For the hypothesis that the value is 0. A penalised fit has none.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 5, 6]
    >>> slope = foldwise.LinearRegression().fit(X, y).inference(X, y).coef
    >>> slope.value, slope.standard_error.round(3)
    (array([1.8]), array([0.283]))
    """

    value: Floats
    standard_error: Floats
    low: Floats
    high: Floats
    p_value: Floats


@dataclass(frozen=True)
class Inference:
    """What a linear model's training rows say about it. With several targets, each figure is an array.

    Attributes
    ----------
    coef, intercept : Estimates
    degrees_of_freedom
        The effective number of coefficients, with the intercept but not the dispersion.
    deviance
        For least squares, the sum of squared errors.
    dispersion
        The residual variance of least squares, Pearson's estimate for the Gamma family, and otherwise 1.
    log_likelihood, aic, bic
        A weight of 2 counts its row twice.
    gcv
        The generalised cross-validation estimate of the mean deviance on new rows.

    Examples
    --------
    >>> X, y = [[0], [1], [2], [3]], [1, 2, 5, 6]
    >>> found = foldwise.LinearRegression().fit(X, y).inference(X, y)
    >>> print(found.degrees_of_freedom.round(3), found.deviance.round(3))
    2.0 0.8
    """

    coef: Estimates
    intercept: Estimates
    degrees_of_freedom: float | Floats
    deviance: float | Floats
    dispersion: float | Floats
    log_likelihood: float | Floats
    aic: float | Floats
    bic: float | Floats
    gcv: float | Floats
