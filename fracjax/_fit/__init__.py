"""Estimating the quantities of a system from measurements.

One fit goes through these files, from top to bottom.

    fit                     the front door
      study                 reads the request, and pins the user's functions
        experiments         the data; `series` says whether they oscillate
        unknowns            the free quantities as one vector, in a `search_space`
      discretisation        chooses the solver and the first step
      stages                decides what is minimised, and in which order
        integral_matching   a rough start, without a run
        nudging             runs that are held near oscillating data
        refinement          the last search, at a step that biases no estimate
      result                `Fit`, with its `profile` and `report`
        uncertainty         standard errors, under a model of the `noise`

Each stage hands residuals to the `minimiser`, and judges the outcome by `diagnostics`.

    minimiser               picks the method and the starts, and shows the progress
      levenberg_marquardt   the usual method, on the `linearisation` at each point
      gradient_search       any of Optax, through `descent`
    objective               the residuals and their Jacobian, under the `weights`
      prediction            the compiled runs, as a `Batch` for `simulate`
        nudge               the term that a nudged run adds to its field
"""
