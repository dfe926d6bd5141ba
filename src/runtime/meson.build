library_sources += files(
  'allocations/allocation_table.cpp',
  'allocations/chain.cpp',
  'allocations/chain_run.cpp',
  'allocations/donors.cpp',
  'allocations/resident_run.cpp',
  'handle/executor.cpp',
  'handle/handle.cpp',
  'handle/handle_memory.cpp',
  'handle/handle_plans.cpp',
  'handle/plan_cache.cpp',
  'handle/run_arguments.cpp',
  'handle/state.cpp',
  'handle/working_memory.cpp',
  'load/load_room.cpp',
  'load/weight_cache.cpp',
  'load/weight_store.cpp',
  'memory/account.cpp',
  'memory/claim.cpp',
  'memory/manager.cpp',
  'memory/resident.cpp',
  'memory/tenancy.cpp',
  'network_table.cpp',
  'signature.cpp',
  'threads/job_queue.cpp',
  'threads/scheduler.cpp',
  'threads/threadpool.cpp',
  'threads/worker_pool.cpp',
)
cold_sources += files(
  'backend_table.cpp',
  'convert.cpp',
  'load/network.cpp',
  'load/partition.cpp',
  'profile.cpp',
  'runtime.cpp',  # It only passes a run on.
)
if not get_option('cpu')
  library_sources += files('without_cpu.cpp')
endif
