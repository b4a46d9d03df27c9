"""The sockets that carry a `Plan` and its `PlanFeatures`."""

from comfy_api.latest import io

PlanSocket = io.Custom("INBETWEEN_PLAN")
PlanFeaturesSocket = io.Custom("INBETWEEN_PLAN_FEATURES")
