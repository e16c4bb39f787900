# For plain `dagster dev`. `cuegate run` and `cuegate ui` keep their own instance under the output folder.
telemetry: {enabled: false}
nux: {enabled: false}
concurrency: {runs: {max_concurrent_runs: 1}}
