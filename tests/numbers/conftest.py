from hypothesis import HealthCheck, Phase, settings

_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}

# Seeded. It does not shrink a failing kernel, since that takes minutes of compiling.
settings.register_profile(
    "quick", max_examples=20, derandomize=True, phases=[Phase.generate], **_COMMON
)
settings.register_profile("long", max_examples=1000, derandomize=False, **_COMMON)
