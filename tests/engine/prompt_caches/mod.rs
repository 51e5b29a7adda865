mod claude;
mod load;
mod sessions;
mod token_limit;
