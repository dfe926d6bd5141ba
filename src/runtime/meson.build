library_sources += files(
  'allocation_table.cpp',
  'chain.cpp',
  'donors.cpp',
  'executor.cpp',
  'handle.cpp',
  'handle_memory.cpp',
  'handle_plans.cpp',
  'load_room.cpp',
  'memory/account.cpp',
  'memory/claim.cpp',
  'memory/manager.cpp',
  'memory/resident.cpp',
  'memory/tenancy.cpp',
  'network_table.cpp',
  'plan_cache.cpp',
  'resident_run.cpp',
  'run_arguments.cpp',
  'runtime.cpp',
  'signature.cpp',
  'state.cpp',
  'threads/job_queue.cpp',
  'threads/scheduler.cpp',
  'threads/threadpool.cpp',
  'threads/worker_pool.cpp',
  'weight_cache.cpp',
  'weight_store.cpp',
  'working_memory.cpp',
)
cold_sources += files('backend_table.cpp', 'network.cpp', 'partition.cpp')
if not get_option('cpu')
  library_sources += files('without_cpu.cpp')
endif
