# The hyperboloid, entered by the exponential map at its origin.
_target_: fewshot.geometry.Hyperboloid
k: ${oc.select:hyperbolic_k,-0.05} # curvature, below zero; an experiment may set its own
clip: null # cap on the norm of features
learn_curvature: false
float64: true # false computes in float32 alone, as on Apple MPS
