/// Stands for a tenant's id.
pub type TenantKey = u32;

/// Calls without a tenant count as one tenant of weight 1.
pub const NO_TENANT: TenantKey = 0;
