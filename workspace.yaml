load_from:
  - python_module: {module_name: cuegate_assets.definitions, location_name: cuegate}
